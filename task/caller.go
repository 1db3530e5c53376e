package task

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/backstage"
	"github.com/longhaul/longhaul/internal/pure/ident"
)

// A Caller says whom a [Service] acts for. It decides which task is the active
// one, that a call with no id means. That is the first of these that exists:
//
//  1. With a Session, the task last selected in it, and no other.
//  2. With a Dir, the task that the profile last selected for the git work tree
//     around it, or else the task that this work tree belongs to.
//  3. The task that the profile last selected, unless Dir is in one work tree
//     and that task has another as its workdir.
//
// [Service.Create], [Service.Resume] and [Service.TakeOver] select a task for the
// session, the profile, the work tree around Dir and the task's workdir.
type Caller struct {
	// Profile names a user or an agent.
	Profile string
	// Session, if set, names a conversation that has an active task of its own.
	Session string
	// Dir, if set, is the directory that the caller works in.
	Dir string
}

// A Locator is a [Workspace] that can tell where a directory is. Without it, a
// [Caller]'s Dir is taken for the root of a work tree.
type Locator interface {
	Workspace
	// Locate returns the zero Location for a directory in no work tree.
	Locate(ctx context.Context, dir string) (Location, error)
}

// A Location is a place among git's work trees.
type Location struct {
	// WorkTrees holds the root of the work tree around it, as [Workspace.Admit]
	// would spell that. If that is a submodule, its superprojects follow.
	WorkTrees []string
	// TaskID is set in a task's own repository, and in the worktrees of its subtasks.
	TaskID string
}

// For returns a Service that acts for another caller, and shares all else with
// s. It costs next to nothing, so a server can make one for each request. A
// field that c leaves empty stays as it is in s.
func (s *Service) For(c Caller) (*Service, error) {
	other := *s
	other.door = backstage.To(backstageCalls{&other})
	other.caller = Caller{cmp.Or(c.Profile, s.caller.Profile), cmp.Or(c.Session, s.caller.Session), cmp.Or(c.Dir, s.caller.Dir)}
	if err := checkID("profile", other.caller.Profile); err != nil {
		return nil, err
	}
	if ident.IsScope(other.caller.Profile) {
		return nil, invalidf("profile: the name %q is reserved; choose another", other.caller.Profile)
	}
	return &other, nil
}

// Caller returns whom s acts for.
func (s *Service) Caller() Caller { return s.caller }

func (c Caller) sessionScope() string { return ident.Scope("session", c.Profile, c.Session) }

func (c Caller) projectScope(root string) string { return ident.Scope("project", c.Profile, root) }

func (s *Service) locate(ctx context.Context) (Location, error) {
	locator, ok := s.workspace.(Locator)
	switch {
	case s.caller.Dir == "":
		return Location{}, nil
	case ok:
		return locator.Locate(ctx, s.caller.Dir)
	}
	return Location{WorkTrees: []string{s.caller.Dir}}, nil
}

// A selection is the task that a caller means.
type selection struct {
	id string
	// within is set for the profile's task, if the caller is in a work tree. The
	// task counts only if it has no workdir, or one of these.
	within []string
}

func (s *Service) selected(ctx context.Context) (selection, error) {
	if s.caller.Session != "" {
		id, err := s.store.Active(ctx, s.caller.sessionScope())
		return selection{id: id}, err
	}
	at, err := s.locate(ctx)
	if err != nil {
		return selection{}, err
	}
	for _, root := range at.WorkTrees {
		id, err := s.store.Active(ctx, s.caller.projectScope(root))
		if id != "" || err != nil {
			return selection{id: id}, err
		}
	}
	if at.TaskID != "" {
		return selection{id: at.TaskID}, nil
	}
	id, err := s.store.Active(ctx, s.caller.Profile)
	return selection{id, at.WorkTrees}, err
}

func (s *Service) errNoneSelected() error {
	who := "profile " + s.caller.Profile
	if s.caller.Session != "" {
		who = "this session"
	}
	return Errorf(ErrNotFound, "%s has no active task; name one, select one with resume, or create one", who).then(ActionList)
}

func (sel selection) reaches(t Task) bool {
	return len(sel.within) == 0 || t.Workdir == "" || slices.Contains(sel.within, t.Workdir)
}

// admit refuses the profile's task if it is another project's.
func (sel selection) admit(t Task) error {
	if sel.reaches(t) {
		return nil
	}
	return Errorf(ErrNotFound, "no task is selected in %s, and the profile's active task, %s, works in %s, so this call had no effect; give its id if you mean it, or else resume or create a task here",
		sel.within[0], t.ID, t.Workdir).then(ActionList)
}

// selectTask makes t the active task wherever the caller, or anyone of its
// profile in t's workdir, will look for one.
func (s *Service) selectTask(ctx context.Context, t Task) error {
	at, err := s.locate(ctx)
	if err != nil {
		return err
	}
	var scopes []string
	if s.caller.Session != "" {
		scopes = append(scopes, s.caller.sessionScope())
	}
	if len(at.WorkTrees) > 0 {
		scopes = append(scopes, s.caller.projectScope(at.WorkTrees[0]))
	}
	if t.Workdir != "" {
		scopes = append(scopes, s.caller.projectScope(t.Workdir))
	}
	for _, scope := range append(slices.Compact(scopes), s.caller.Profile) {
		if err := s.store.SetActive(ctx, scope, t.ID); err != nil {
			return err
		}
	}
	return nil
}

// ActiveID returns the id of the [Caller]'s active task, or "" if it has none.
func (s *Service) ActiveID(ctx context.Context) (string, error) {
	sel, err := s.selected(ctx)
	if err != nil || sel.id == "" || len(sel.within) == 0 {
		return sel.id, refusal(err)
	}
	res, _ := s.Get(ctx, sel.id) // a task that cannot be read is still the active one
	if !sel.reaches(res.Task) {
		return "", nil
	}
	return sel.id, nil
}

// Stamp returns a value that changes with the [Caller]'s active task and the
// rules, or "" if the store is no [Stamper] or cannot tell. What is read after a
// stamp is current for as long as the stamp is.
func (s *Service) Stamp(ctx context.Context) (string, error) {
	store, ok := s.store.(Stamper)
	if !ok {
		return "", nil
	}
	if s.caller.Session != "" {
		stamp, err := store.Stamp(ctx, s.caller.sessionScope())
		return stamp, refusal(err)
	}
	at, err := s.locate(ctx)
	if err != nil || at.TaskID != "" { // no scope need point at that task
		return "", refusal(err)
	}
	stamps := slices.Clone(at.WorkTrees)
	for _, scope := range append(convert(at.WorkTrees, s.caller.projectScope), s.caller.Profile) {
		stamp, err := store.Stamp(ctx, scope)
		if stamp == "" || err != nil {
			return "", refusal(err)
		}
		stamps = append(stamps, stamp)
	}
	return strings.Join(stamps, " "), nil
}
