variable "name" { type = string }
variable "subnet" { type = string }
variable "release" { type = string }
variable "database_host" { type = string }
variable "database_password" { type = string }

resource "terraform_data" "settings" {
  input = { host = var.database_host, password = var.database_password }
}

resource "terraform_data" "service" {
  input = { name = var.name, subnet = var.subnet, settings = terraform_data.settings.id }
}

resource "terraform_data" "release" {
  input            = terraform_data.service.id
  triggers_replace = var.release

  provisioner "local-exec" {
    command = "test '${var.release}' != broken"
  }
}

# Its key is known only once the service exists, so a first deploy of this unit takes two rounds.
resource "terraform_data" "route" {
  for_each = toset([substr(terraform_data.service.id, 0, 8)])
  input    = var.release
}

output "address" {
  value = cidrhost(var.subnet, 20)
}
