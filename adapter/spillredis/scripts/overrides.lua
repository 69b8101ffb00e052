-- Merges the caller's overrides with those kept, and returns them all. For each
-- resource the latest stands. Each is "made lasts json": when it was made, and
-- for how many microseconds it is kept, or 0 for ever. One made at 0 is new.
local overrides, life, channel = KEYS[1], ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

local function parse(entry)
  local made, lasts, rest = string.match(entry or '', '^(%d+) (%d+) (.*)$')
  made, lasts = tonumber(made) or 0, tonumber(lasts) or 0
  return made, lasts > 0 and made > 0 and made + lasts < now, lasts, rest
end

local changed = false
for i = 3, #ARGV, 2 do
  local before = parse(redis.call('HGET', overrides, ARGV[i]))
  local made, lapsed, lasts, rest = parse(ARGV[i + 1])
  if made == 0 then made = math.max(now, before + 1) end
  if rest and made > before and not lapsed then
    redis.call('HSET', overrides, ARGV[i], string.format('%.0f %.0f ', made, lasts) .. rest)
    changed = true
  end
end
if changed then
  redis.call('HSET', overrides, 'stamp', string.format('%.0f', now))
  redis.call('PEXPIRE', overrides, life)
  redis.pcall('PUBLISH', channel, 'overrides')
end

local all = redis.call('HGETALL', overrides)
for i = 1, #all, 2 do
  local _, lapsed = parse(all[i + 1])
  if lapsed then redis.call('HDEL', overrides, all[i]) end
end
return redis.call('HGETALL', overrides)
