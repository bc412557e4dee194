"""The Faust app and everything else that speaks to Kafka."""
