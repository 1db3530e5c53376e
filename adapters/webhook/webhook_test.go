package webhook

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var stall = bridge.Notice{Event: "hd_stall", Detail: "idle 21 min", At: time.UnixMilli(1700000000000)}

// A receiver behaves as Hermes's does: it remembers an id before it tries to deliver.
type receiver struct {
	mu        sync.Mutex
	mishaps   []string
	ids       map[string]bool
	requests  int
	delivered []string
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	mishap := ""
	if len(r.mishaps) > 0 {
		mishap, r.mishaps = r.mishaps[0], r.mishaps[1:]
	}
	body, _ := io.ReadAll(req.Body)
	switch id := req.Header.Get("X-GitHub-Delivery"); {
	case mishap == "401" || mishap == "429":
		w.WriteHeader(map[string]int{"401": 401, "429": 429}[mishap])
	case mishap == "redirect":
		http.Redirect(w, req, "/elsewhere", http.StatusTemporaryRedirect)
	case mishap == "ignored" || r.ids[id]:
		fmt.Fprintf(w, `{"status":%q}`, cmp.Or(mishap, "duplicate"))
	case mishap == "502":
		r.ids[id] = true
		w.WriteHeader(http.StatusBadGateway)
	default:
		r.ids[id] = true
		r.delivered = append(r.delivered, req.Header.Get("X-GitHub-Event")+" "+req.Header.Get("X-Hub-Signature-256")+" "+string(body))
		if mishap == "lost reply" {
			panic(http.ErrAbortHandler)
		}
	}
}

func TestDelivery(t *testing.T) {
	defer goleak.VerifyNone(t)
	const signed = `hd_stall sha256=4514ee84a21f884daf01a0b7097e514ad37f2a0a6e021160c8d1df854c4a2d53 {"event":"hd_stall","detail":"idle 21 min","ts":1700000000000}`
	for mishaps, want := range map[string]struct {
		requests int
		err      string
	}{
		"":                {1, ""},
		"429,429":         {3, ""},
		"502,429,502":     {4, ""},
		"lost reply":      {2, ""},
		"401":             {1, "401"},
		"ignored":         {1, "ignored"},
		"redirect":        {1, "not followed"},
		"502,502,502,502": {4, "502"},
	} {
		t.Run(mishaps, func(t *testing.T) {
			r := &receiver{mishaps: strings.Split(mishaps, ","), ids: map[string]bool{}}
			server := httptest.NewServer(r)
			defer server.Close()
			n, err := New(server.URL, "test-secret", &Options{Attempts: 4, Backoff: time.Millisecond})
			require.NoError(t, err)
			err = n.Notify(t.Context(), stall)
			if want.err == "" {
				require.NoError(t, err)
				assert.Equal(t, []string{signed}, r.delivered)
			} else {
				require.ErrorContains(t, err, want.err)
				assert.Empty(t, r.delivered)
			}
			assert.Equal(t, want.requests, r.requests)
		})
	}
}

func TestNoSecretReachesAnErrorOrALog(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	core, logs := observer.New(zap.DebugLevel)
	n, err := New(strings.Replace(server.URL, "://", "://user:hunter2@", 1)+"/hunter2?token=hunter2",
		"hunter2", &Options{Attempts: 1, Logger: zap.New(core)})
	require.NoError(t, err)
	err = n.Notify(t.Context(), stall)
	require.Error(t, err)
	require.Equal(t, 1, logs.Len())
	assert.NotContains(t, fmt.Sprint(err, logs.All()[0].ContextMap()), "hunter2")
}

// Discover sends nothing, so these addresses are never used.
func TestDiscover(t *testing.T) {
	const subscriptions = `{"hd-events": {"events": ["gate_pending"], "secret": "nor this"}, "all": {"events": [], "secret": "not this"}, "dropped": {"events": ["hd_stall"], "secret": ""},
		"stalls": {"events": ["hd_stall", "hd_resumed"], "secret": "subscribed"}, "bare": {"events": ["push"]}}`
	for name, test := range map[string]struct{ subscriptions, config, envURL, envSecret, url, secret string }{
		"a subscription":      {subscriptions, "", "", "", "http://127.0.0.1:8644/webhooks/stalls", "subscribed"},
		"the configured port": {subscriptions, "{host: 0.0.0.0, port: 9000}", "", "", "http://127.0.0.1:9000/webhooks/stalls", "subscribed"},
		"a configured route": {
			subscriptions, "{routes: {stalls: {events: [hd_stall], secret: wins}}}", "", "", "http://127.0.0.1:8644/webhooks/stalls", "wins",
		},
		"the route of the URL": {
			subscriptions, "{secret: global}", "http://localhost/webhooks/bare", "", "http://localhost/webhooks/bare", "global",
		},
		"the environment": {"not JSON", "", "http://localhost/x", "env", "http://localhost/x", "env"},
		"no secret":       {subscriptions, "", "http://localhost/webhooks/unknown", "", "", ""},
		"nothing":         {"{}", "", "", "", "", ""},
	} {
		root := testenv.NewDir(t)
		root.Write("active_profile", "work\n")
		root.Write("profiles/work/webhook_subscriptions.json", test.subscriptions)
		root.Write("profiles/work/config.yaml", "model: x\nplatforms:\n  webhook:\n    extra: "+test.config)
		t.Setenv("HERMES_HOME", root.Path)
		t.Setenv("HD_EVENT_URL", test.envURL)
		t.Setenv("HD_EVENT_SECRET", test.envSecret)
		got, err := Discover("", nil)
		if test.url == "" {
			require.ErrorContains(t, err, "HD_EVENT_SECRET", name)
			continue
		}
		require.NoError(t, err, name)
		want, err := New(test.url, test.secret, nil)
		require.NoError(t, err)
		assert.Equal(t, [2]string{want.url, want.sign(nil)}, [2]string{got.url, got.sign(nil)}, name)
	}
}

func TestDiscoverTakesThePortThatHermesSetUp(t *testing.T) {
	home := testenv.NewDir(t)
	home.Write("webhook_subscriptions.json", `{"stalls": {"events": ["hd_stall"], "secret": "s"}}`)
	home.Write(".env", "# Setup\r\nexport WEBHOOK_PORT=\"9001\"\r\n")
	t.Setenv("HERMES_HOME", home.Path)
	got, err := Discover("", nil)
	require.NoError(t, err)
	assert.Equal(t, "http://127.0.0.1:9001/webhooks/stalls", got.url)
}
