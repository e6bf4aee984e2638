# A shop in one environment. Its resources are stand-ins, so it needs no provider, network or credentials.

terraform {
  backend "local" {}
}

variable "environment" {
  type = string
}

variable "release" {
  description = "Release 3.0 is healthy in staging, and not under production's traffic."
  type        = string
}

resource "terraform_data" "cluster" {
  input = { name = "shop-${var.environment}" }
}

resource "terraform_data" "web" {
  input = {
    image    = "shop/web:${var.release}"
    replicas = var.environment == "staging" ? 1 : var.release == "3.0" ? 6 : 4
    cluster  = terraform_data.cluster.id
  }
}

output "image" {
  value = terraform_data.web.output.image
}
