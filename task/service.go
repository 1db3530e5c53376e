package task

import (
	"cmp"
	"context"
	"errors"
	"time"
	"unicode/utf8"
)

// A Service runs tasks for one [Caller]. It is safe for concurrent use, and any
// number of services, in any number of processes, may share a pool.
//
// Wherever a method takes a task id, the empty id means the caller's active
// task. Every error is an [*Error]. A refused call changes nothing, except
// that it may expire a lease, and [Service.Advance] may put a question to a person.
type Service struct {
	door
	store     Store
	workspace Workspace
	runner    Runner
	opts      Options
	caller    Caller
}

// Options holds a [Service]'s optional settings.
type Options struct {
	// Profile is the [Caller]'s. Empty means "default". For a caller with a session
	// or a directory, use [Service.For].
	Profile string
	// Clock stamps changes. Nil means the system's.
	Clock Clock
	// Remote, if set, receives the commits of tasks that have their own
	// repository. A push that fails is a warning.
	Remote Remote
	// Machine, if set, names the workspace among several that share the store.
	// No two may have one name, and it must outlast a restart.
	//
	// Each task then has one [Task.Holder]. Other machines can read it, and record
	// a person's decisions. If Remote is a [Carrier], a pause lets go of the task
	// and a resume fetches it, and work that cannot be published is refused.
	Machine string
	// OnEvent, if set, is told of each event once it is stored, at the end of the
	// call that stored it, so concurrent calls run it concurrently. It misses an
	// event if the process dies or the store's answer is lost: [Task.Requests] and
	// [Store.Events] do not.
	OnEvent func(context.Context, Event)
}

// NewService returns a Service over the given ports. opts may be nil.
func NewService(store Store, workspace Workspace, runner Runner, opts *Options) (*Service, error) {
	if store == nil || workspace == nil || runner == nil {
		return nil, invalidf("a service needs a store, a workspace and a runner")
	}
	s := &Service{store: store, workspace: workspace, runner: runner, opts: *cmp.Or(opts, &Options{})}
	if s.opts.Clock == nil {
		s.opts.Clock = systemClock{}
	}
	if err := checkText("machine", s.opts.Machine, maxText); err != nil {
		return nil, err
	}
	if !utf8.ValidString(s.opts.Machine) {
		return nil, invalidf("machine: %q is not UTF-8, so it cannot be stored; give the machine another name", s.opts.Machine)
	}
	return s.For(Caller{Profile: cmp.Or(s.opts.Profile, "default")})
}

// A Result is what every call on a task returns. After a refusal it still holds
// the warnings, and the task as it stands if that could be read.
type Result struct {
	Task Task
	// Dir is the root of the task's work tree.
	Dir string
	// Away is set if the work is not on this machine. What is in Dir, if
	// anything, is then an old copy.
	Away bool
	// Warnings tell of things that went wrong without stopping the call.
	Warnings []string
}

// now has the precision of the stored form.
func (s *Service) now() time.Time { return s.opts.Clock.Now().UTC().Truncate(time.Microsecond) }

// read loads a task and runs fn on it, without touching git.
func (s *Service) read(ctx context.Context, id string, fn func(*call) error) (Result, error) {
	c := &call{Service: s, id: id}
	err := c.open(ctx)
	if err == nil {
		err = fn(c)
	}
	return c.finish(ctx), refusal(err)
}

// do is read for a call that may change the task. It first deals with any
// closing that another caller has left open, and with leases.
func (s *Service) do(ctx context.Context, id string, fn func(*call) error) (Result, error) {
	return s.read(ctx, id, func(c *call) error {
		if err := c.awaitClosing(ctx); err != nil {
			return err
		}
		if err := c.keepLeases(ctx); err != nil {
			return err
		}
		return fn(c)
	})
}

// change applies a transition that needs nothing but the task.
func (s *Service) change(ctx context.Context, id string, next transition) (Result, error) {
	return s.do(ctx, id, func(c *call) error { return c.update(ctx, next) })
}

// Get returns a task as it is stored. It does not run git.
func (s *Service) Get(ctx context.Context, id string) (Result, error) {
	return s.read(ctx, id, func(*call) error { return nil })
}

// List returns a summary of every task in the pool, in order of id.
func (s *Service) List(ctx context.Context) ([]Summary, error) {
	summaries, err := s.store.List(ctx)
	return summaries, refusal(err)
}

// exists reports whether the pool holds a task, readable or not.
func (s *Service) exists(ctx context.Context, id string) (bool, error) {
	_, err := s.store.Load(ctx, id)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
