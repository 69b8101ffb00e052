-- Lists the live instances, and asks them for frequent snapshots for a while.
local instances, watched = KEYS[1], KEYS[2]
local life, watchFor, channel = ARGV[1], ARGV[2], ARGV[3]
if redis.call('EXISTS', watched) == 0 then redis.pcall('PUBLISH', channel, 'watched') end
redis.call('SET', watched, '1', 'PX', watchFor)
return redis.call('ZRANGEBYSCORE', instances, redis.call('TIME')[1] * 1000 - life, '+inf')
