# A control plane with no nodes: etcd, kube-apiserver and the controller manager, as local processes.

locals {
  folder = "${path.module}/.cluster"
  server = "https://127.0.0.1:6443"

  kubeconfig = yamlencode({
    apiVersion      = "v1"
    kind            = "Config"
    current-context = "example"
    contexts        = [{ name = "example", context = { cluster = "example", user = "admin" } }]
    users           = [{ name = "admin", user = { token = random_password.admin.result } }]
    clusters = [{
      name = "example"
      cluster = {
        server                     = local.server
        certificate-authority-data = base64encode(tls_self_signed_cert.server.cert_pem)
      }
    }]
  })
}

resource "random_password" "admin" {
  length  = 32
  special = false
}

resource "tls_private_key" "server" {
  algorithm = "RSA"
}

resource "tls_self_signed_cert" "server" {
  private_key_pem       = tls_private_key.server.private_key_pem
  ip_addresses          = ["127.0.0.1"]
  is_ca_certificate     = true
  allowed_uses          = ["cert_signing", "digital_signature", "key_encipherment", "server_auth"]
  validity_period_hours = 24 * 365

  subject {
    common_name = "example"
  }
}

resource "local_sensitive_file" "credentials" {
  for_each = {
    "server.key" = tls_private_key.server.private_key_pem
    "server.crt" = tls_self_signed_cert.server.cert_pem
    "tokens.csv" = "${random_password.admin.result},admin,admin,system:masters\n"
    "kubeconfig" = local.kubeconfig
  }

  filename        = "${local.folder}/${each.key}"
  content         = each.value
  file_permission = "0600"
}

resource "terraform_data" "cluster" {
  input = {
    server      = local.server
    certificate = tls_self_signed_cert.server.cert_pem
    token       = random_password.admin.result
  }

  provisioner "local-exec" {
    command = "sh ${path.module}/cluster.sh start"
  }

  provisioner "local-exec" {
    when    = destroy
    command = "sh ${path.module}/cluster.sh stop"
  }

  depends_on = [local_sensitive_file.credentials]
}
