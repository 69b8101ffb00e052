-- Notes that an instance lives, and tells it all that it must react to.
local instances, rules, overrides, watched = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local id, life, overridesLife, channel = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

redis.call('ZREMRANGEBYSCORE', instances, '-inf', now - life)
if id ~= '' then
  if redis.call('ZADD', instances, now, id) == 1 then redis.pcall('PUBLISH', channel, 'joined') end
  redis.call('PEXPIRE', instances, life)
end
local stamp = redis.call('HGET', overrides, 'stamp')
if stamp then redis.call('PEXPIRE', overrides, overridesLife) end
return {
  'instances', redis.call('ZCARD', instances), 'watched', redis.call('EXISTS', watched),
  'rules', redis.call('HGET', rules, 'version') or '', 'overrides', stamp or '',
}
