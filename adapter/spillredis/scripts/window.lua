-- Leases permits from a window, kept as the start and count of each bucket in
-- use, oldest first. Takes and returns the same as bucket.lua.
local limit, per, buckets = tonumber(ARGV[3]), tonumber(ARGV[2]), tonumber(ARGV[4])
local least, most, spent = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[8])
local width = math.floor(per / buckets)
local length = width * buckets
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local current = now - now % width

local kept, used = {}, 0
local function add(start, count)
  if #kept == 0 or kept[#kept].start ~= start then kept[#kept + 1] = {start = start, count = 0} end
  kept[#kept].count, used = kept[#kept].count + count, used + count
end
for start, count in string.gmatch(redis.call('GET', KEYS[1]) or '', '(%d+):(%d+)') do
  start = math.min(start - start % width, current)
  if start + length > current then add(start, tonumber(count)) end
end

spent = math.min(spent, math.max(limit - used, 0))
local permits = math.min(most, limit - used - spent)
if permits < least then permits = 0 end
if permits + spent > 0 then
  add(current, permits + spent)
  local text = {}
  for i, b in ipairs(kept) do text[i] = string.format('%.0f:%.0f', b.start, b.count) end
  redis.call('SET', KEYS[1], table.concat(text, ' '), 'PX', string.format('%.0f', (current + length - now) / 1000 + 1000))
end

local wait = 0
for _, b in ipairs(kept) do
  if used + least <= limit then break end
  used, wait = used - b.count, b.start + length - now
end
return {permits, 0, current + width - now, wait}
