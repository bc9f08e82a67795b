<?php

require 'Illuminate/Events/autoload.php';
require 'Illuminate/Queue/autoload.php';
require 'Illuminate/Redis/autoload.php';

use Illuminate\Container\Container;
use Illuminate\Queue\RedisQueue;
use Illuminate\Redis\RedisManager;

class GatedJob
{
    public function fire($job)
    {
        $redis = new Redis();
        $redis->connect('127.0.0.1', parse_url(getenv('BROKER'), PHP_URL_PORT));
        $redis->blPop(['gate'], 120);
        $redis->rPush('done', 1);
        $job->delete();
    }
}

$container = new Container();
$settings = ['options' => ['prefix' => 'shop-database-'], 'default' => ['url' => getenv('BROKER')]];
$queue = new RedisQueue(new RedisManager($container, 'phpredis', $settings), 'jobs');
$queue->setContainer($container);

while ($argv[1] === 'work') {
    $job = $queue->pop();
    $job ? $job->fire() : usleep(200_000);
}
foreach (array_slice($argv, 2) as $delay) {
    $delay ? $queue->later((int) $delay, GatedJob::class) : $queue->push(GatedJob::class);
}
