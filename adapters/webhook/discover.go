package webhook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/hermeshome"
)

// Discover is like [New], but looks up the URL and the secret.
//
// An empty endpoint means $HD_EVENT_URL, and the secret is $HD_EVENT_SECRET. Whichever of them is missing
// comes from Hermes's subscriptions. Discover uses the route that the URL names, or else a route that
// accepts hd_stall, preferably the one named hd-events.
func Discover(endpoint string, opts *Options) (*Notifier, error) {
	endpoint, secret := cmp.Or(endpoint, os.Getenv("HD_EVENT_URL")), os.Getenv("HD_EVENT_SECRET")
	if endpoint != "" && secret != "" {
		return New(endpoint, secret, opts)
	}
	g, err := readGateway(hermeshome.Home())
	if err != nil {
		return nil, err
	}
	name := g.stallRoute()
	if parsed, err := url.Parse(endpoint); err == nil && endpoint != "" {
		name = path.Base(parsed.Path)
	} else if endpoint == "" && name == "" {
		return nil, fmt.Errorf("no webhook is set up: set HD_EVENT_URL and HD_EVENT_SECRET, "+
			"or subscribe to %s with hermes webhook subscribe", bridge.EventStall)
	}
	return New(cmp.Or(endpoint, g.url(name)), cmp.Or(secret, g.secret(name)), opts)
}

// A gateway is Hermes's webhook receiver, as its configuration describes it.
type gateway struct {
	Host, Port, Secret string
	Routes             map[string]route
}

type route struct {
	Events      []string
	Secret      *string // nil falls back on the gateway's
	Enabled     *bool
	Profile     string
	DeliverOnly bool `json:"deliver_only" yaml:"deliver_only"`
}

func readGateway(home string) (gateway, error) {
	var config struct {
		Platforms struct {
			Webhook struct{ Extra gateway }
		}
	}
	var subscribed map[string]route
	var env map[string]string
	// Errors are ignored, because the file may have lines that only Hermes can parse, and the default port may still work.
	_ = readFile(filepath.Join(home, ".env"), func(data []byte) (err error) {
		env, err = godotenv.UnmarshalBytes(data)
		return err
	})
	err := errors.Join(
		readFile(filepath.Join(home, "config.yaml"), func(data []byte) error { return yaml.Unmarshal(data, &config) }),
		readFile(filepath.Join(home, "webhook_subscriptions.json"), func(data []byte) error { return json.Unmarshal(data, &subscribed) }),
	)
	g, routes := config.Platforms.Webhook.Extra, map[string]route{}
	g.Port = cmp.Or(env["WEBHOOK_PORT"], os.Getenv("WEBHOOK_PORT"), g.Port) // Hermes's setup writes the port to .env
	maps.Copy(routes, subscribed)
	maps.Copy(routes, g.Routes) // as in Hermes, the configuration wins
	maps.DeleteFunc(routes, func(_ string, r route) bool {
		return r.Enabled != nil && !*r.Enabled || r.Secret != nil && *r.Secret == ""
	})
	g.Routes = routes
	return g, err
}

func readFile(file string, parse func([]byte) error) error {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A parser's own message may quote the secret.
	if err == nil && parse(text.Decode(data)) != nil {
		return fmt.Errorf("%s is not in Hermes's format; mend it, or set HD_EVENT_URL and HD_EVENT_SECRET", file)
	}
	return err
}

// stallRoute returns the route for stall notices. It picks a route that accepts all events only as a last
// resort, and only if that route runs no model.
func (g gateway) stallRoute() string {
	const usual = "hd-events"
	fallback := ""
	for _, name := range append([]string{usual}, slices.Sorted(maps.Keys(g.Routes))...) {
		switch r, ok := g.Routes[name]; {
		case slices.Contains(r.Events, bridge.EventStall), ok && len(r.Events) == 0 && name == usual:
			return name
		case len(r.Events) == 0 && r.DeliverOnly:
			fallback = cmp.Or(fallback, name)
		}
	}
	return fallback
}

func (g gateway) url(name string) string {
	if ip := net.ParseIP(g.Host); g.Host == "" || ip != nil && ip.IsUnspecified() {
		g.Host = "127.0.0.1"
	}
	u := url.URL{Scheme: "http", Host: net.JoinHostPort(g.Host, cmp.Or(g.Port, "8644")), Path: "/webhooks/" + name}
	if profile := g.Routes[name].Profile; profile != "" && profile != "default" {
		u.Path = "/p/" + profile + u.Path
	}
	return u.String()
}

func (g gateway) secret(name string) string {
	r, ok := g.Routes[name]
	if !ok {
		return ""
	}
	secret := *cmp.Or(r.Secret, &g.Secret)
	if variable, ok := strings.CutPrefix(secret, "${"); ok && strings.HasSuffix(variable, "}") {
		return os.Getenv(strings.TrimSuffix(variable, "}"))
	}
	return secret
}
