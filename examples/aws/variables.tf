variable "account_id" {
  description = "The only account that this may be applied to. The default is moto's."
  type        = string
  default     = "123456789012"
}

variable "environment" {
  type    = string
  default = "staging"
}

variable "web_ports" {
  description = "The ports that are open to the internet."
  type        = list(number)
  default     = [443, 8443]
}

variable "worker_version" {
  type    = string
  default = "1.4.0"
}

variable "database_password" {
  type      = string
  sensitive = true
  default   = "correct-horse-battery"
}
