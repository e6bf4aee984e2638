# A shop that needs no cloud: each resource is a terraform_data, which is built into Terraform and OpenTofu.

locals {
  release = "v1"
}

resource "terraform_data" "cluster" {
  input = ["blue", "green"]
}

# These keys are unknown until the cluster exists, so one plain apply cannot plan this resource.
resource "terraform_data" "app" {
  for_each = toset(terraform_data.cluster.output)
  input    = local.release
}

# It runs for each release, and fails while a file named `outage` exists.
resource "terraform_data" "smoke_test" {
  triggers_replace = local.release
  depends_on       = [terraform_data.app]

  provisioner "local-exec" {
    command = "if [ -e outage ]; then echo 'connection refused'; exit 1; fi"
  }
}

output "release" {
  value = terraform_data.app["blue"].output
}
