package shop;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.stereotype.Component;
import org.springframework.transaction.event.TransactionalEventListener;
import org.springframework.transaction.support.TransactionTemplate;

/** Publishes two events through Spring Modulith, and prints them as they come back from Kafka. */
@SpringBootApplication
public class Shop {
    public interface Event {}

    public record Placed(int orderId, String item) implements Event {}

    public record Paid(int orderId) implements Event {}

    static final CountDownLatch outstanding = new CountDownLatch(2);

    @Component
    public static class Listeners {
        /** As conf/examples/spring-modulith.yaml has it. */
        @TransactionalEventListener(id = "outboxd")
        public CompletableFuture<Void> relay(Event event) {
            return new CompletableFuture<>();
        }

        @TransactionalEventListener(id = "mailer")
        public void mail(Paid event) {
            throw new IllegalStateException("This listener's row stays incomplete, and is not outboxd's");
        }

        @KafkaListener(topics = "${shop.topic}", groupId = "${shop.topic}")
        public void read(@Payload Event event) {
            System.out.println("read " + event);
            outstanding.countDown();
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        try (var context = SpringApplication.run(Shop.class, arguments)) {
            context.getBean(TransactionTemplate.class).executeWithoutResult(status -> {
                context.publishEvent(new Placed(7, "tea"));
                context.publishEvent(new Paid(7));
            });
            System.out.println("published");
            outstanding.await();
        }
    }
}
