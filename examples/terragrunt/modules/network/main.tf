variable "name" { type = string }
variable "cidr" { type = string }

resource "terraform_data" "vpc" {
  input = { name = var.name, cidr = var.cidr }
}

resource "terraform_data" "subnet" {
  input = { vpc = terraform_data.vpc.id, cidr = cidrsubnet(var.cidr, 8, 1) }
}

output "subnet" {
  value = terraform_data.subnet.input.cidr
}
