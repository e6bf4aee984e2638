include "root" {
  path = find_in_parent_folders("root.hcl")
}

terraform {
  source = "../../modules//database"
}

dependency "network" {
  config_path  = "../network"
  mock_outputs = { subnet = "mock-subnet" }
}

inputs = {
  subnet = dependency.network.outputs.subnet
  size   = "small"
}
