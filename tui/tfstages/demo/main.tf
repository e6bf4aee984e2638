# A cluster, what is installed on it, and what runs on that. It stands in for the real thing
# with the built-in terraform_data, so it needs no provider, network or credentials.
#
# One apply cannot deploy it: how many add-ons and workloads there are is only known once
# the layer below exists.

variable "release" {
  description = "Release 2.0 fails its smoke test."
  type        = string
  default     = "1.0"
}

variable "seconds_per_resource" {
  description = "How long each resource pretends to work."
  type        = number
  default     = 1
}

variable "registry_is_down" {
  description = "Makes the worker's creation fail."
  type        = bool
  default     = false
}

locals {
  work = "sleep ${var.seconds_per_resource}"
}

resource "terraform_data" "network" {
  input = { cidr = "10.0.0.0/16" }

  provisioner "local-exec" {
    quiet   = true
    command = "echo 'reserving addresses'; ${local.work}"
  }
}

resource "terraform_data" "cluster" {
  input = {
    network = terraform_data.network.id
    addons  = ["dns", "ingress"]
  }

  provisioner "local-exec" {
    quiet   = true
    command = "echo 'starting etcd'; ${local.work}; echo 'starting the API server'; ${local.work}; echo 'API server is ready'"
  }
}

resource "terraform_data" "addon" {
  for_each = toset(terraform_data.cluster.output.addons)

  input = {
    cluster  = terraform_data.cluster.id
    replicas = 2
  }

  provisioner "local-exec" {
    quiet   = true
    command = "echo 'installing ${each.key}'; ${local.work}"
  }
}

module "shop" {
  source = "./shop"

  release          = var.release
  replicas         = terraform_data.addon["ingress"].output.replicas
  dns              = terraform_data.addon["dns"].id
  registry_is_down = var.registry_is_down
  seconds          = var.seconds_per_resource
}

output "images" {
  value = module.shop.images
}
