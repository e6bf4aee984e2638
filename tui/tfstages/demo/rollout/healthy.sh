#!/bin/sh
# Stands in for a look at the error rate.
case "$TFSTAGES_ENVIRONMENT $TF_OUTPUT_image" in
  prod-*:3.0) echo "error rate 14%, and the limit is 1%"; exit 1 ;;
  *) echo "error rate 0.1%" ;;
esac
