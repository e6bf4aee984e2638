data "kubernetes_config_map_v1" "settings" {
  metadata {
    name      = helm_release.settings.name
    namespace = helm_release.settings.namespace
  }
}

resource "kubernetes_config_map_v1" "worker" {
  count = tonumber(data.kubernetes_config_map_v1.settings.data.workers)

  metadata {
    name      = "worker-${count.index}"
    namespace = kubernetes_namespace_v1.shop.metadata[0].name
  }

  data = { greeting = var.greeting }
}

resource "kubernetes_manifest" "widget" {
  manifest = {
    apiVersion = "example.com/v1"
    kind       = "Widget"
    metadata   = { name = "first", namespace = kubernetes_namespace_v1.shop.metadata[0].name }
    spec       = { size = var.widget_size }
  }

  depends_on = [kubernetes_manifest.widget_crd, kubernetes_config_map_v1.worker]
}
