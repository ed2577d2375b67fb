---
kafka: {brokers: [a]}
outboxes:
- &first {table: a, pending: &p p, sent: s, topic: !!str o, postgres: {host: db, password: '$${x}'}}
- <<: [*first]
  table: b
  key: *p
