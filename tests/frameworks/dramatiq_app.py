import dramatiq
import gate
from dramatiq.brokers.redis import RedisBroker

dramatiq.set_broker(RedisBroker(url=gate.BROKER))
job = dramatiq.actor(gate.job, queue_name="jobs")

if __name__ == "__main__":
    for delay in gate.delays():
        job.send_with_options(delay=delay * 1000 or None)
