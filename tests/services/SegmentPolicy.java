import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses small segments, as Confluent Cloud does, and any setting for a topic named "...forbidden". */
public class SegmentPolicy implements CreateTopicPolicy {
    @Override
    public void validate(RequestMetadata request) {
        String bytes = request.configs().get("segment.bytes");
        if (bytes != null && Long.parseLong(bytes) < 50 << 20)
            throw new PolicyViolationException("segment.bytes must be at least 52428800");
        if (request.topic().endsWith("forbidden") && !request.configs().isEmpty())
            throw new PolicyViolationException("ask the platform team");
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
