kafka: {brokers: a}
outboxes:
- table: a
  pending: payload #>> '{a}' = 'b'
  sent: "Status" = 'sent'
