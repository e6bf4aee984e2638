variable "release" { type = string }
variable "replicas" { type = number }
variable "dns" { type = string }
variable "registry_is_down" { type = bool }
variable "seconds" { type = number }

locals {
  pull  = var.registry_is_down ? "echo 'registry: connection reset'; exit 1" : "echo 'image pulled'"
  probe = var.release == "2.0" ? "echo 'GET /checkout: 500'; exit 1" : "echo 'GET /checkout: 200'"
}

resource "terraform_data" "web" {
  count = var.replicas

  input = { image = "shop/web:${var.release}" }

  provisioner "local-exec" {
    quiet   = true
    command = "echo 'starting ${self.input.image}'; sleep ${var.seconds}"
  }
}

resource "terraform_data" "worker" {
  depends_on = [terraform_data.web]

  input = {
    image = "shop/worker:${var.release}"
    dns   = var.dns
  }

  provisioner "local-exec" {
    quiet   = true
    command = "sleep ${var.seconds * 2}; ${local.pull}"
  }
}

resource "terraform_data" "smoke_test" {
  triggers_replace = { release = var.release }
  depends_on       = [terraform_data.web, terraform_data.worker]

  provisioner "local-exec" {
    quiet   = true
    command = "sleep ${var.seconds}; ${local.probe}"
  }
}

output "images" {
  value = distinct(concat(terraform_data.web[*].input.image, [terraform_data.worker.input.image]))
}
