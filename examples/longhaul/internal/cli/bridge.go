package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/longhaul/longhaul/adapters/codingagent"
	"github.com/longhaul/longhaul/adapters/hermes"
	"github.com/longhaul/longhaul/adapters/sessionstore"
	"github.com/longhaul/longhaul/adapters/sessionwatch"
	"github.com/longhaul/longhaul/adapters/webhook"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/internal/system/hermeshome"
	"github.com/longhaul/longhaul/task"
)

// agents returns a bridge to Hermes if it is installed, and one to each agent named by --call-agent. A
// mistake in an agent's settings is only a warning, because most commands do not need agents.
func (a *app) agents(root string) map[string]*bridge.Bridge {
	bridges := map[string]*bridge.Bridge{}
	for _, name := range append([]string{"hermes"}, a.CallAgent...) {
		sessions := name
		if name == "hermes" { // a session's id means something only within one Hermes profile
			sessions = fmt.Sprintf("hermes-%.4x", sha256.Sum256([]byte(hermeshome.Home())))
		}
		agent, err := namedAgent(name)
		var b *bridge.Bridge
		if err == nil {
			b, err = newBridge(agent, filepath.Join(agentsDir(root), sessions), 1)
		}
		if err == nil {
			bridges[name] = b
		} else if name != "hermes" || os.Getenv("HERMES_BIN") != "" || !errors.Is(err, exec.ErrNotFound) {
			a.warn([]string{"call_" + name + " is not offered: " + err.Error()})
		}
	}
	return bridges
}

func namedAgent(name string) (bridge.AgentCaller, error) {
	if name == "hermes" {
		return hermes.New(nil)
	}
	return codingagent.New(codingagent.Kind(name), nil)
}

func agentsDir(root string) string { return filepath.Join(root, ".longhaul", "agents") }

func newBridge(agent bridge.AgentCaller, dir string, width int) (*bridge.Bridge, error) {
	sessions, err := sessionstore.New(dir)
	if err != nil {
		return nil, err
	}
	return bridge.New(agent, &bridge.Options{Sessions: sessions, Log: sessions.Log(), Width: width})
}

// deliveryTimeout is how long a finished command waits for its notices to be delivered.
const deliveryTimeout = 3 * time.Second

// onEvent returns the handler for task events. With --notify it sends them to the webhook, and otherwise it does nothing.
// A command that a driver's agent runs sends nothing either, since the driver sends the one notice when it stops.
func (a *app) onEvent() (func(context.Context, task.Event), error) {
	if !a.Notify || os.Getenv("LONGHAUL_JOB") != "" {
		return func(context.Context, task.Event) {}, nil
	}
	err := a.openOutbox()
	return webhook.TaskEvents(a.outbox), err
}

func (a *app) openOutbox() error {
	if a.outbox != nil {
		return nil
	}
	notifier, err := webhook.Discover("", nil)
	if err == nil {
		a.outbox = bridge.NewOutbox(notifier, &bridge.OutboxOptions{OnError: func(err error) { a.warn([]string{err.Error()}) }})
	}
	return err
}

type watchCmd struct {
	Dir   string        `type:"path" placeholder:"DIR" help:"The sessions. Default: sessions in DSH_HOME or ~/.dsh."`
	Stall time.Duration `placeholder:"20m" help:"How long a working session may be silent. Default: HD_STALL_MIN minutes, or 20."`
	Scan  time.Duration `default:"30s" help:"The time between scans."`
	URL   string        `placeholder:"URL" help:"The webhook. Default: HD_EVENT_URL, or Hermes's subscription."`
}

func (c watchCmd) Run(ctx context.Context, a *app) error {
	stall, err := sessionwatch.StallAfter()
	if err != nil && c.Stall == 0 {
		return err
	}
	notifier, err := webhook.Discover(c.URL, nil)
	if err != nil {
		return err
	}
	folder, err := sessionwatch.New(c.Dir, nil)
	if err != nil {
		return err
	}
	monitor, err := bridge.NewMonitor(announced{folder, a}, notifier, &bridge.MonitorOptions{
		StallAfter: cmp.Or(c.Stall, stall), ScanEvery: c.Scan,
		OnNotice: func(n bridge.Notice) { a.printf("%s %s %s", n.At.Format(time.TimeOnly), n.Event, n.Detail) },
		OnError:  func(err error) { a.warn([]string{err.Error()}) },
	})
	if err != nil {
		return err
	}
	return monitor.Run(ctx)
}

// watchMeanwhile runs the stall monitor until the returned function is called. If another server is
// watching the same sessions, it waits and takes over when that server stops.
func (a *app) watchMeanwhile(ctx context.Context, dir string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	aside := &app{settings: a.settings, console: &console{stdout: a.stderr, stderr: a.stderr}} // standard output carries the protocol
	watching.Go(func() {
		const scan = 30 * time.Second
		err := watchCmd{Dir: dir, Scan: scan}.Run(ctx, aside)
		for errors.Is(err, bridge.ErrWatched) {
			if pace.Sleep(ctx, scan) != nil {
				return
			}
			err = watchCmd{Dir: dir, Scan: scan}.Run(ctx, aside)
		}
		if err != nil && ctx.Err() == nil {
			aside.warn([]string{"the stall monitor is not running: " + err.Error()})
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// announced is a Folder that prints a message once it has got the folder's lock.
type announced struct {
	*sessionwatch.Folder
	app *app
}

func (f announced) TryLock(ctx context.Context) (func(), error) {
	release, err := f.Folder.TryLock(ctx)
	if err == nil {
		f.app.printf("Watching %s. Stop with Ctrl-C.", f.Dir())
	}
	return release, err
}
