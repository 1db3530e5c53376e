// Package bridgetest helps to test code that uses or extends package bridge.
//
// [Agent] and [Notifier] are fakes. [TestAgent] and [TestSessions] check an
// adapter against its port's contract.
package bridgetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/longhaul/longhaul/bridge"
)

// An Agent is a [bridge.SessionDeleter] in memory. The zero Agent follows the
// script that [TestAgent] describes.
type Agent struct {
	// Do, if set, answers every call in place of the script.
	Do func(ctx context.Context, c bridge.Call) (answer string, err error)

	mu       sync.Mutex
	calls    []bridge.Call
	sessions map[string]string // what each remembers
}

// Calls returns the calls so far, in order.
func (a *Agent) Calls() []bridge.Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls)
}

// Call implements [bridge.AgentCaller].
func (a *Agent) Call(ctx context.Context, c bridge.Call) (bridge.Reply, error) {
	id, memory, err := a.enter(c)
	if err != nil {
		return bridge.Reply{}, err
	}
	var answer string
	switch {
	case a.Do != nil:
		answer, err = a.Do(ctx, c)
	case c.Task == "hang":
		_, _ = io.WriteString(c.Output, "partial") // the test is about to see what arrived
		<-ctx.Done()
		err = ctx.Err()
	default:
		var probe string
		for _, entry := range c.Env {
			if value, ok := strings.CutPrefix(entry, "PROBE="); ok {
				probe = value
			}
		}
		answer, err = Play(c.Task, &memory, c.Dir, probe)
	}
	a.mu.Lock()
	a.sessions[id] = memory
	a.mu.Unlock()
	_, writeErr := io.WriteString(c.Output, answer)
	return bridge.Reply{SessionID: id}, errors.Join(err, writeErr)
}

func (a *Agent) enter(c bridge.Call) (id, memory string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, c)
	if a.sessions == nil {
		a.sessions = map[string]string{}
	}
	if c.SessionID == "" {
		return fmt.Sprint("session-", len(a.calls)), "", nil
	}
	memory, known := a.sessions[c.SessionID]
	if !known {
		return "", "", bridge.ErrSessionLost
	}
	return c.SessionID, memory, nil
}

// DeleteSession implements [bridge.SessionDeleter].
func (a *Agent) DeleteSession(_ context.Context, c bridge.Call) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.sessions, c.SessionID)
	return nil
}

// Play answers any task of [TestAgent]'s script but "hang", for a stand-in agent
// that is written in Go. memory belongs to the session.
func Play(task string, memory *string, dir, probe string) (answer string, err error) {
	if value, ok := strings.CutPrefix(task, "remember "); ok {
		*memory = value
		return "noted", nil
	}
	switch task {
	case "recall":
		return "I recall: " + *memory + ".", nil
	case "where":
		return dir + " " + probe, nil
	case "fail":
		return "", errors.New("the model is down")
	}
	return task, nil
}

// A Notifier is a [bridge.Notifier] that records its notices. The zero Notifier is ready to use.
type Notifier struct {
	mu      sync.Mutex
	notices []bridge.Notice
}

// Notify implements [bridge.Notifier].
func (n *Notifier) Notify(_ context.Context, notice bridge.Notice) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.notices = append(n.notices, notice)
	return nil
}

// Notices returns the notices so far, in order.
func (n *Notifier) Notices() []bridge.Notice {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.notices)
}
