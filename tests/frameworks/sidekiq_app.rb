require "sidekiq"

Sidekiq.configure_client { |config| config.redis = { url: ENV.fetch("BROKER") } }
Sidekiq.configure_server do |config|
  config.redis = { url: ENV.fetch("BROKER") }
  config.options[:poll_interval_average] = 1
end

class GatedJob
  include Sidekiq::Worker
  sidekiq_options queue: "jobs"

  def perform
    Sidekiq.redis do |redis|
      redis.blpop("gate", timeout: 120)
      redis.rpush("done", 1)
    end
  end
end

ARGV.drop(1).each { |delay| GatedJob.perform_in(Integer(delay)) } if __FILE__ == $PROGRAM_NAME
