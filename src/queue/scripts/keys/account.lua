-- What a job that has ended costs its key.

-- Failures after which the work may have been done all the same.
local MAY_HAVE_RUN = { outcome_unknown = true, upstream_reply_too_large = true, deadline_exceeded = true }
-- Far above any real call, and low enough for sums to stay whole numbers, whatever a caller or a reply claims.
local TOKENS_MAX = 1e9

-- The report is searched and not parsed, since an error's text may be more than cjson can read.
local function figureIn(report, pattern)
  local digits = string.match(report, pattern)
  return digits and math.min(TOKENS_MAX, tonumber(digits))
end

account = function(job, state)
  -- A worker holds a relayed call while it waits for a permit.
  local isUnsent = not job.isSent and state ~= 'succeeded' and string.sub(job.target, 1, 9) == 'upstream.'
  if not job.startedAt or isUnsent then return job.metering and keyLimits.correct(job) end
  local report, estimate = job.report or '', job.estimate
  local input, output = figureIn(report, '"tokens":(%d+)'), figureIn(report, '"outputTokens":(%d+)')
  local isErrorReply = (job.replyStatus or 0) >= 400
  local measures = { calls = 1, input_tokens = input, output_tokens = output }
  if isErrorReply or state == 'failed' then measures.failed = 1 end

  local used = { requests = 1, input = input or 0, output = output or 0 }
  -- A stream's caller keeps the chunks that came before a failure.
  local wasFree = isErrorReply or (state == 'failed' and not job.chunks and not MAY_HAVE_RUN[string.match(report, '"code":"([%w_]+)"')])
  if estimate and not input and not wasFree then
    used.input, used.output = estimate.input, figureIn(report, '"streamedTokens":(%d+)') or job.chunks or estimate.output
    measures.estimated_tokens = math.min(TOKENS_MAX, used.input + used.output)
  end
  addUsage(job.owner, job.target, estimate and estimate.model, measures)
  if job.metering then keyLimits.correct(job, used) end
end
