include "root" {
  path = find_in_parent_folders("root.hcl")
}

terraform {
  source = "../../modules//app"
}

dependency "network" {
  config_path  = "../network"
  mock_outputs = { subnet = "mock-subnet" }
}

dependency "database" {
  config_path  = "../database"
  mock_outputs = { host = "mock-host", password = "mock-password" }
}

inputs = {
  subnet            = dependency.network.outputs.subnet
  database_host     = dependency.database.outputs.host
  database_password = dependency.database.outputs.password
  release           = "1.0"
}
