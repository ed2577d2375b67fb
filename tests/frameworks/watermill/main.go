// A shop that uses Watermill.
//
//	shop STYLE POSTGRES TOPIC       writes the table
//	shop read BROKER TOPIC COUNT    prints what its Kafka subscriber gets
package main

import (
	"context"
	stdsql "database/sql"
	"encoding/json"
	"os"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	_ "github.com/jackc/pgx/v5/stdlib"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func event(name string) *message.Message {
	event := message.NewMessage(name, []byte(`{"event":  "`+name+`"}`))
	event.Metadata.Set("partition_key", "7")
	return event
}

func after(wait time.Duration, event *message.Message) *message.Message {
	event.SetContext(delay.WithContext(context.Background(), delay.For(wait)))
	return event
}

func write(style, url, topic string) {
	db := sql.BeginnerFromStdSQL(must(stdsql.Open("pgx", url)))
	var schema sql.SchemaAdapter = sql.PostgreSQLQueueSchema{}
	switch style {
	case "binary-forwarder":
		schema = sql.PostgreSQLQueueSchema{GeneratePayloadType: func(string) string { return "BYTEA" }}
	case "default", "default-forwarder":
		schema = sql.DefaultPostgreSQLSchema{}
	}
	queue := must(sql.NewPublisher(db, sql.PublisherConfig{SchemaAdapter: schema, AutoInitializeSchema: true}, nil))
	switch style {
	case "plain", "default":
		check(queue.Publish("shop", event("placed"), event("paid")))
	case "delayed":
		config := sql.DelayedPostgreSQLPublisherConfig{DelayPublisherConfig: delay.PublisherConfig{AllowNoDelay: true}}
		delayed := must(sql.NewDelayedPostgreSQLPublisher(db, config))
		check(delayed.Publish("shop",
			event("placed"), after(time.Hour, event("reminded")), after(5*time.Second, event("paid"))))
	default:
		forwarding := forwarder.NewPublisher(queue, forwarder.PublisherConfig{ForwarderTopic: "shop"})
		check(forwarding.Publish(topic, event("placed"), event("paid")))
	}
}

func read(broker, topic string, count int) {
	settings := kafka.DefaultSaramaSubscriberConfig()
	settings.Version = sarama.V3_6_0_0
	settings.Consumer.Offsets.Initial = sarama.OffsetOldest
	subscriber := must(kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers: []string{broker}, Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: settings,
	}, nil))
	events := must(subscriber.Subscribe(context.Background(), topic))
	for range count {
		event := <-events
		check(json.NewEncoder(os.Stdout).Encode([]string{event.UUID, string(event.Payload), event.Metadata["partition_key"]}))
		event.Ack()
	}
}

func main() {
	if os.Args[1] == "read" {
		read(os.Args[2], os.Args[3], must(strconv.Atoi(os.Args[4])))
	} else {
		write(os.Args[1], os.Args[2], os.Args[3])
	}
}
