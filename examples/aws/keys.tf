resource "aws_kms_key" "data" {
  description             = "Encrypts the shop's receipts, orders and secrets"
  deletion_window_in_days = 7
}

resource "aws_kms_alias" "data" {
  name          = "alias/shop-data"
  target_key_id = aws_kms_key.data.key_id
}
