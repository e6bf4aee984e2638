# What every unit shares. The states are files beside this one, so the example needs no account.
remote_state {
  backend = "local"
  generate = {
    path      = "backend.tf"
    if_exists = "overwrite"
  }
  config = {
    path = "${get_env("SHOP_STATES", "${get_parent_terragrunt_dir()}/.states")}/${path_relative_to_include()}/terraform.tfstate"
  }
}

generate "versions" {
  path      = "versions.tf"
  if_exists = "overwrite"
  contents  = <<-EOT
    terraform {
      required_version = ">= 1.4"
    }
  EOT
}

inputs = {
  name = "shop"
}
