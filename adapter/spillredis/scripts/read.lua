-- Returns the rules, and the latest digests that were published. First it puts
-- back any of the caller's digests that a flush has lost.
local rules, published = KEYS[1], KEYS[2]
for i = 2, #ARGV do redis.call('ZADD', published, 'NX', 0, ARGV[i]) end
return {redis.call('HGETALL', rules), redis.call('ZREVRANGE', published, 0, ARGV[1] - 1)}
