package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/task/repo"
)

// A Caller says whom a [Service] acts for. It decides which task is the active
// one, that a call with no id means. That is the first of these that exists:
//
//  1. With a Session, the task last selected in it, and no other.
//  2. With a Dir in the work tree of a branch task, that task.
//  3. With a Dir, the task that the profile last selected for the git work tree
//     around it, or else the task that this work tree belongs to.
//  4. The task that the profile last selected, unless Dir is in one work tree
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

// For returns a Service that acts for another caller, and shares all else with
// s. It costs next to nothing, so a server can make one for each request. A
// field that c leaves empty stays as it is in s.
func (s *Service) For(c Caller) (*Service, error) {
	if c == s.caller && c.Profile != "" { // as on every turn of a host with one user
		return s, nil
	}
	other := *s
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

// foreignScope is set once a project has selected this very task, which works in another.
func (c Caller) foreignScope(root string, t Task) string {
	return ident.Scope("foreign", c.Profile, fmt.Sprint(root, " ", t.ID, " ", t.CreatedAt.UnixMicro()))
}

func (s *Service) locate(ctx context.Context) (repo.Location, error) {
	if s.caller.Dir == "" {
		return repo.Location{}, nil
	}
	return s.workspace.Locate(ctx, s.caller.Dir)
}

// loadTask loads the task that tx names, or if it names none the active one.
func (s *Service) loadTask(ctx context.Context, tx *transaction) error {
	if tx.id != "" {
		return loadAs(ctx, tx, tx.id)
	}
	if s.caller.Session != "" {
		return s.loadSelected(ctx, tx, s.caller.sessionScope(), "this session")
	}
	at, err := s.locate(ctx)
	if err != nil {
		return err
	}
	for _, root := range at.WorkTrees {
		if err := s.loadProjectsTask(ctx, tx, root); !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	if at.TaskID != "" {
		return loadAs(ctx, tx, at.TaskID)
	}
	if err := s.loadSelected(ctx, tx, s.caller.Profile, "profile "+s.caller.Profile); err != nil {
		return err
	}
	if t := tx.task; len(at.WorkTrees) > 0 && t.isOutside(at.WorkTrees) {
		tx.id, tx.document = "", document{}
		return Errorf(ErrNotFound, "no task is selected in %s, and the profile's active task, %s, works in %s, so this call had no effect; give its id if you mean it, or else resume or create a task here",
			at.WorkTrees[0], t.ID, t.Workdir).then(ActionList)
	}
	return nil
}

func loadAs(ctx context.Context, tx *transaction, id string) error {
	tx.id, tx.document = id, document{}
	if err := checkTaskID("sag_task_id", id); err != nil {
		return err
	}
	return tx.load(ctx)
}

func (s *Service) loadSelected(ctx context.Context, tx *transaction, scope, who string) error {
	tx.id, tx.document = "", document{}
	id, err := s.store.Active(ctx, scope)
	if err != nil {
		return err
	}
	if id == "" {
		return Errorf(ErrNotFound, "%s has no active task; name one, select one with resume, or create one", who).then(ActionList)
	}
	return loadAs(ctx, tx, id)
}

// loadProjectsTask gives [ErrNotFound] if the project has selected no task, or
// one that has been deleted, even if another project has since reused its id.
func (s *Service) loadProjectsTask(ctx context.Context, tx *transaction, root string) error {
	if err := s.loadSelected(ctx, tx, s.caller.projectScope(root), root); err != nil || !tx.task.isOutside([]string{root}) {
		return err
	}
	confirmed, err := s.store.Active(ctx, s.caller.foreignScope(root, tx.task))
	if err == nil && confirmed == "" {
		return errNoTask(tx.id)
	}
	return err
}

// selectTask makes t the active task wherever the caller, or anyone of its
// profile in t's workdir, will look for one.
func (s *Service) selectTask(ctx context.Context, t Task) error {
	roots, err := s.projectsToSelectFor(ctx)
	if err != nil {
		return err
	}
	var scopes []string
	if s.caller.Session != "" {
		scopes = append(scopes, s.caller.sessionScope())
	}
	for _, root := range slices.Compact(append(roots, t.projects()...)) {
		if t.isOutside([]string{root}) {
			scopes = append(scopes, s.caller.foreignScope(root, t))
		}
		scopes = append(scopes, s.caller.projectScope(root))
	}
	for _, scope := range append(scopes, s.caller.Profile) {
		if err := s.store.SetActive(ctx, scope, t.ID); err != nil {
			return err
		}
	}
	return nil
}

// projectsToSelectFor returns the work tree that the caller is in. A submodule
// stands for its superproject, and for itself too once a task has worked in it.
func (s *Service) projectsToSelectFor(ctx context.Context) (roots []string, err error) {
	at, err := s.locate(ctx)
	for i, root := range at.WorkTrees {
		if i < len(at.WorkTrees)-1 {
			id, err := s.store.Active(ctx, s.caller.projectScope(root))
			if err != nil {
				return nil, err
			}
			if id == "" {
				continue
			}
		}
		roots = append(roots, root)
	}
	return roots, err
}

// ActiveID returns the id of the [Caller]'s active task, or "" if it has none.
func (s *Service) ActiveID(ctx context.Context) (string, error) {
	if s.caller.Session == "" && s.caller.Dir == "" {
		id, err := s.store.Active(ctx, s.caller.Profile)
		return id, refusal(err)
	}
	tx := s.newCall("").transaction
	err := s.loadTask(ctx, tx)
	if tx.id != "" || errors.Is(err, ErrNotFound) { // a task that cannot be read is still the active one
		return tx.id, nil
	}
	return "", refusal(err)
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
