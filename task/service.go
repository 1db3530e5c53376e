package task

import (
	"cmp"
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/longhaul/longhaul/task/evidence"
)

// A Service runs tasks for one [Caller]. It is safe for concurrent use, and any
// number of services, in any number of processes, may share a pool.
//
// Wherever a method takes a task id, the empty id means the caller's active
// task. Every error is an [*Error]. A refused call changes nothing, except
// that it may expire a lease, and [Service.Advance] may put a question to a person.
//
// Its calls are an agent's, or a person's decisions. To watch tasks without
// touching them, use [Service.Reader].
type Service struct {
	store     Store
	workspace Workspace
	runner    Runner
	opts      Options
	caller    Caller
	// forPerson is set for calls that are no sign of life from the caller's agent, and so renew no lease.
	forPerson bool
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
	// a person's decisions. A Remote must then be a [Carrier]. With one, a pause lets go of the task
	// and a resume fetches it, and work that cannot be published is refused.
	Machine string
	// Forge, if set, lets [Service.Land] open pull requests.
	Forge Forge
	// Signers, if set, binds every task in the pool as [Policy.Signers] would, and is kept with
	// each that the service changes. Where a policy has signers too, a key must be on both lists.
	Signers []string
	// Verifier checks signatures. Without one, nothing can be approved in a task that has signers.
	Verifier evidence.Verifier
	// OnEvent, if set, is told of each event once it is stored, at the end of the
	// call that stored it, so concurrent calls run it concurrently. It misses an
	// event if the process dies or the store's answer is lost: [Task.Requests] and
	// [Reader.Events] do not.
	OnEvent func(context.Context, Event)
	// OnOutput, if set, is given the output of each check and setup command as it
	// is written, both streams in one. Calls for one command come one at a time,
	// and must not keep the slice.
	OnOutput func(ctx context.Context, from Command, output []byte)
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
	if len(s.opts.Signers) > 0 && s.opts.Verifier == nil {
		return nil, invalidf("Signers: give a Verifier too, such as the one in adapters/signatures")
	}
	if _, carries := s.opts.Remote.(Carrier); s.opts.Machine != "" && s.opts.Remote != nil && !carries {
		return nil, Errorf(ErrUnsupported, "Remote: work moves between machines only through a task.Carrier, and this remote is none; a wrapper must embed task.Carrier, not task.Remote")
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

func (s *Service) codec() codec { return codec{s.store} }

// asPerson returns the service for a call that a person makes.
func (s *Service) asPerson() *Service {
	other := *s
	other.forPerson = true
	return &other
}

// now has the precision of the stored form.
func (s *Service) now() time.Time { return s.opts.Clock.Now().UTC().Truncate(time.Microsecond) }

// Get returns a task as it is stored. It does not run git.
func (s *Service) Get(ctx context.Context, id string) (Result, error) {
	return s.withTask(ctx, id, func(*call) error { return nil })
}

// exists reports whether the pool holds a task, readable or not.
func (s *Service) exists(ctx context.Context, id string) (bool, error) {
	_, err := s.store.Load(ctx, id)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// A Clock tells the time. It is safe for concurrent use.
type Clock interface {
	Now() time.Time
}

type systemClock struct{}

func (systemClock) Now() time.Time { return time.Now() }
