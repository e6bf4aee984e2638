variable "name" { type = string }
variable "subnet" { type = string }
variable "size" { type = string }

resource "terraform_data" "server" {
  input = { name = var.name, subnet = var.subnet, size = var.size }
}

resource "terraform_data" "user" {
  input = { server = terraform_data.server.id, name = var.name }
}

output "host" {
  value = cidrhost(var.subnet, 10)
}

output "password" {
  value     = sha1(terraform_data.user.id)
  sensitive = true
}
