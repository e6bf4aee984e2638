resource "aws_secretsmanager_secret" "database" {
  name_prefix = "shop/database-"
  kms_key_id  = aws_kms_key.data.arn
}

resource "aws_secretsmanager_secret_version" "database" {
  secret_id     = aws_secretsmanager_secret.database.id
  secret_string = jsonencode({ username = "shop", password = var.database_password })
}
