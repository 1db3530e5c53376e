package task

import (
	"context"

	"github.com/longhaul/longhaul/internal/sagfile"
	"github.com/longhaul/longhaul/rules"
)

// globalRules is the pool's list, with the record that it came from.
type globalRules struct {
	rules    []rules.Rule
	record   Record
	warnings []string
}

// loadRules returns the built-ins if the pool has no rules of its own, and
// also, along with an error, if it has some that cannot be read.
func (s *Service) loadRules(ctx context.Context) (globalRules, error) {
	record, err := s.store.LoadRules(ctx)
	g := globalRules{rules: rules.Builtin(), record: record, warnings: record.Warnings}
	if err != nil || record.Revision == "" {
		return g, err
	}
	file, err := sagfile.Decode[sagfile.Rules](record.Doc)
	if file.Version > sagfile.RulesVersion {
		return g, Errorf(ErrUnsupported, "the global rules are %w (version %d); update Longhaul to use them", sagfile.ErrNewer, file.Version)
	}
	if err != nil {
		return g, Errorf(ErrCorrupt, "the global rules cannot be read: %w; mend or remove the pool's .rules.json", err)
	}
	if file.Rules == nil {
		return g, Errorf(ErrCorrupt, `the global rules have no list under "rules"; mend or remove the pool's .rules.json`)
	}
	g.rules = rules.Merge(nil, file.Rules)
	return g, nil
}
