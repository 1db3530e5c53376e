package gitrepo

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
)

// An ignoreRule is one line of an ignore file in the directory dir.
type ignoreRule struct {
	dir     []string
	pattern gitignore.Pattern
	// depth is how many path elements an anchored pattern spans: 0 if it is
	// not anchored, and -1 if it has **.
	depth int
}

func readIgnoreRules(file string, dir []string) []ignoreRule {
	content, _ := os.ReadFile(file) // most directories have none
	var rules []ignoreRule
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\uFEFF")) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) == "" || line[0] == '#' {
			continue
		}
		rule := ignoreRule{dir: dir, pattern: gitignore.ParsePattern(strings.ReplaceAll(line, "[!", "[^"), nil)}
		switch body := strings.TrimRight(strings.TrimPrefix(line, "!"), "/ "); {
		case strings.Contains(body, "**") && strings.Contains(body, "/"):
			rule.depth = -1
		case strings.Contains(body, "/"):
			rule.depth = 1 + strings.Count(strings.TrimPrefix(body, "/"), "/")
		}
		rules = append(rules, rule)
	}
	return rules
}

// ignored asks each rule about the entry itself. go-git's matcher also lets a
// rule about a directory speak for its files, so that "!*/" would expose them all.
func ignored(rules []ignoreRule, elements []string, isDir bool) bool {
	for _, rule := range slices.Backward(rules) {
		relative := elements[len(rule.dir):]
		if rule.depth == 0 {
			relative = relative[len(relative)-1:]
		} else if rule.depth > 0 && rule.depth != len(relative) {
			continue
		}
		if result := rule.pattern.Match(relative, isDir); result != gitignore.NoMatch {
			return result == gitignore.Exclude
		}
	}
	return false
}

// A survey is what a walk of the work tree found.
type survey struct {
	files  []string // not ignored
	hidden []string // ignored .gitignore files among them
	nested []string // other repositories
}

func (p pure) survey(ctx context.Context) (s survey, err error) {
	rules := slices.Concat(readIgnoreRules(p.globalIgnoreFile(), nil), readIgnoreRules(p.excludeFile(), nil))
	err = p.walk(ctx, nil, rules, &s)
	return s, err
}

func (p pure) walk(ctx context.Context, dir []string, rules []ignoreRule, s *survey) error {
	absolute := filepath.Join(p.dir, filepath.Join(dir...))
	if len(dir) > 0 && exists(filepath.Join(absolute, ".git")) {
		s.nested = append(s.nested, path.Join(dir...))
		return nil
	}
	entries, err := os.ReadDir(absolute)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	rules = slices.Concat(rules, readIgnoreRules(filepath.Join(absolute, ".gitignore"), dir))
	found, hidden := len(s.files), ""
	for _, entry := range entries {
		elements := append(slices.Clip(dir), entry.Name())
		switch name := path.Join(elements...); {
		case entry.Name() == ".git" || p.belongsToPool(name):
		case ignored(rules, elements, entry.IsDir()):
			if entry.Name() == ".gitignore" {
				hidden = name
			}
		case entry.IsDir():
			if err := p.walk(ctx, elements, rules, s); err != nil {
				return err
			}
		default:
			s.files = append(s.files, name)
		}
	}
	if hidden != "" && (len(s.files) > found || len(dir) == 0) {
		s.hidden = append(s.hidden, hidden)
	}
	return nil
}

func (p pure) hiddenIgnoreFiles(ctx context.Context) (string, []string, error) {
	s, err := p.survey(ctx)
	slices.Sort(s.hidden)
	return p.globalIgnoreFile(), s.hidden, err
}
