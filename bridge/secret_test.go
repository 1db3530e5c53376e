package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/bridge"
)

const token = "tok-5f1d9c27e4"

// A careless agent puts the token wherever it can, a byte at a time.
type careless struct{ until time.Time }

func (a careless) Call(_ context.Context, c bridge.Call) (bridge.Reply, error) {
	for _, b := range token + " tok" {
		_, _ = io.WriteString(c.Output, string(b))
		_, _ = io.WriteString(c.Activity, string(b))
	}
	limit := &bridge.RateLimitError{Until: a.until, Err: errors.New("no quota for " + token)}
	return bridge.Reply{Warnings: []string{"used " + token}}, fmt.Errorf("calling: %w", limit)
}

func TestSecretsAreMaskedWhateverTheAgent(t *testing.T) {
	env := []string{"API_TOKEN=" + token}
	for _, req := range []bridge.Request{{HostEnv: env}, {Env: env}} {
		var log, transcript strings.Builder
		agent := careless{time.Unix(1e9, 0)}
		req.Task, req.Transcript = "try "+token, &transcript
		res, err := open(t, agent, bridge.Options{Log: &log}).Call(t.Context(), req)

		assert.Equal(t, "[$API_TOKEN] tok", res.Output)
		assert.Equal(t, "[$API_TOKEN][$API_TOKEN]  toktok", transcript.String())
		assert.Equal(t, []string{"used [$API_TOKEN]"}, res.Warnings)
		assert.Contains(t, log.String(), "try [$API_TOKEN]")
		require.EqualError(t, err, "calling: no quota for [$API_TOKEN]")
		limit, _ := errors.AsType[*bridge.RateLimitError](err)
		require.ErrorContains(t, limit, "[$API_TOKEN]")
		assert.Equal(t, agent.until, limit.Until)
	}
}
