include "root" {
  path = find_in_parent_folders("root.hcl")
}

terraform {
  source = "../../modules//dns"
}

dependency "app" {
  config_path  = "../app"
  mock_outputs = { address = "mock-address" }
}

inputs = {
  address = dependency.app.outputs.address
}
