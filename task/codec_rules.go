package task

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/longhaul/longhaul/internal/format/sagfile"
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
func (c codec) loadRules(ctx context.Context) (globalRules, error) {
	record, err := c.store.LoadRules(ctx)
	g := globalRules{rules: rules.Builtin(), record: record, warnings: record.Warnings}
	if err != nil || record.Revision == "" {
		return g, err
	}
	file, err := sagfile.Decode[sagfile.Rules[rules.Override]](record.Doc)
	if version, _ := file.Version.Float64(); version > sagfile.RulesVersion {
		return g, Errorf(ErrUnsupported, "the global rules are %w (version %s); update Longhaul to use them", sagfile.ErrNewer, file.Version)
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

// saveRules replaces old, unless it has changed since it was loaded.
func (c codec) saveRules(ctx context.Context, old globalRules, list []rules.Rule) error {
	doc, err := sagfile.Encode(old.record.Doc, sagfile.Rules[rules.Override]{
		Version: json.Number(fmt.Sprint(sagfile.RulesVersion)),
		Rules: sagfile.Listed(convert(list, func(r rules.Rule) rules.Override {
			return rules.Override{ID: r.ID, Content: r.Content, Category: r.Category, Enabled: &r.Enabled}
		})),
	})
	if err != nil {
		return err
	}
	return c.store.SaveRules(ctx, doc, old.record.Revision)
}
