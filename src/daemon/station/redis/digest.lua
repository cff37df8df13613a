-- A digest of all keys but those in KEYS, or nil if there are none. Two copies of the same keys
-- differ as files, since each run of the server has an order of its own for keys, fields and members.

local is_skipped, words = {}, nil
for _, key in ipairs(KEYS) do is_skipped[key] = true end

local function add(...)
  local hash = redis.sha1hex(cmsgpack.pack(...))
  words = words or {0, 0}
  for i = 1, 2 do words[i] = bit.bxor(words[i], tonumber(hash:sub(8 * i - 7, 8 * i), 16)) end
end

for db in redis.call('INFO', 'keyspace'):gmatch('db(%d+):') do
  redis.call('SELECT', db)
  for _, key in ipairs(redis.call('KEYS', '*')) do
    if db ~= '0' or not is_skipped[key] then
      -- Redis 6 lacks the second command.
      local kind, expiry = redis.call('TYPE', key).ok, redis.pcall('PEXPIRETIME', key)
      if kind == 'hash' then
        local fields = redis.call('HGETALL', key)
        for i = 1, #fields, 2 do add(db, key, expiry, kind, fields[i], fields[i + 1]) end
      elseif kind == 'set' then
        for _, member in ipairs(redis.call('SMEMBERS', key)) do add(db, key, expiry, kind, member) end
      else
        add(db, key, expiry, redis.call('DUMP', key))
      end
    end
  end
end
return words and table.concat(words, ',')
