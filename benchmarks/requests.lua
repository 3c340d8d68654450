-- Makes wrk send the bodies in a fixture folder in turn, and sum up the run in one line of JSON.

local function read_request(path, json_length)
  local file = assert(io.open(path, "rb"))
  local body = file:read("*a")
  file:close()
  local headers = { ["Content-Type"] = "application/json" }
  if json_length < #body then
    headers = { ["Content-Type"] = "application/octet-stream", ["Inference-Header-Content-Length"] = json_length }
  end
  return { headers = headers, body = body }
end

function init(args)
  local folder = args[1]
  local requests = {}
  for line in io.lines(folder .. "/index.txt") do
    local name, json_length = line:match("(%S+) (%d+)")
    table.insert(requests, read_request(folder .. "/" .. name, tonumber(json_length)))
  end

  wrk.method = "POST"
  if #requests == 1 then
    -- With no `request` function, wrk reuses one buffer and never calls into Lua under load.
    wrk.body = requests[1].body
    for name, value in pairs(requests[1].headers) do wrk.headers[name] = value end
    return
  end

  local texts = {}
  for index, each in ipairs(requests) do texts[index] = wrk.format(nil, nil, each.headers, each.body) end
  local turn = 0
  function request()
    turn = turn % #texts + 1
    return texts[turn]
  end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format('{"answered": %d, "failed": %d}', summary.requests, failed))
end
