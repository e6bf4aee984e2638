resource "kubernetes_manifest" "widget_crd" {
  manifest = {
    apiVersion = "apiextensions.k8s.io/v1"
    kind       = "CustomResourceDefinition"
    metadata   = { name = "widgets.example.com" }
    spec = {
      group = "example.com"
      scope = "Namespaced"
      names = { kind = "Widget", plural = "widgets" }
      versions = [{
        name    = "v1"
        served  = true
        storage = true
        schema = {
          openAPIV3Schema = {
            type = "object"
            properties = {
              spec = { type = "object", properties = { size = { type = "integer", maximum = 10 } } }
            }
          }
        }
      }]
    }
  }

  wait {
    condition {
      type   = "Established"
      status = "True"
    }
  }
}

resource "helm_release" "settings" {
  name      = "settings"
  namespace = kubernetes_namespace_v1.shop.metadata[0].name
  chart     = "${path.module}/chart"
  values    = [yamlencode({ workers = var.workers })]

  # Without this, a failed install stays in the cluster but not in the state.
  atomic = true
}
