resource "aws_ssm_parameter" "settings" {
  name = "/shop/settings"
  type = "String"
  insecure_value = yamlencode({
    currency = "EUR"
    checkout = { guest = true, retries = 3, providers = ["card", "invoice"] }
    shipping = { free_above = 50, countries = ["AT", "DE", "FR"] }
  })
}

resource "aws_ssm_parameter" "receipt" {
  name           = "/shop/receipt-template"
  type           = "String"
  insecure_value = <<-TEXT
    Dear customer,

    Thank you for your order. It leaves our warehouse within two days,
    and we will write again when it does.

    You can return anything within 14 days. Print the label in your
    account, and hand the parcel in at any post office.

    Your receipt is attached. Keep it for the warranty.

    Kind regards,
    The shop
  TEXT
}

resource "aws_cloudwatch_log_group" "audit" {
  name              = "/shop/audit"
  retention_in_days = 90
}
