variable "greeting" {
  description = "Stored in each worker's config map."
  type        = string
  default     = "hello"
}

variable "widget_size" {
  description = "The API server refuses a size above 10, which makes a workload change fail half way."
  type        = number
  default     = 3
}

variable "workers" {
  description = "Passed to the chart, and read back from the cluster as a count."
  type        = number
  default     = 2
}
