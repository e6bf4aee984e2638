variable "name" { type = string }
variable "address" { type = string }

resource "terraform_data" "record" {
  input = { name = "${var.name}.example.com", address = var.address }
}
