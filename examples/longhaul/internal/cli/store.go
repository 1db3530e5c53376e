package cli

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/longhaul/longhaul/adapters/pgstore"
	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/internal/system/pooldir"
	"github.com/longhaul/longhaul/task"
)

const connectTimeout = 3 * time.Second

// openDatabase returns a handle for the database at url, without connecting yet. flag names the URL's source in errors.
func (a *app) openDatabase(flag, url string) (*sql.DB, error) {
	config, err := parseDatabaseURL(url)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	// The default mode prepares named statements, which fails when a pooler switches to another connection.
	if !strings.Contains(url, "default_query_exec_mode=") {
		config.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "longhaul")
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	db.SetConnMaxIdleTime(time.Minute)
	a.databases = append(a.databases, db)
	return db, nil
}

// parseDatabaseURL parses url. It never quotes url in an error, because it may hold a password.
func parseDatabaseURL(url string) (*pgx.ConnConfig, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("give a URL such as postgres://USER@HOST/DATABASE")
	}
	malformed := errors.New("the URL cannot be read; check its port and options, " +
		"and write any of / ? # @ % in a password as %2F %3F %23 %40 %25")
	// If a password has an unescaped / or @, the driver would take part of it for the host and print that in errors.
	authority, path, _ := strings.Cut(rest, "/")
	database, _, _ := strings.Cut(path, "?")
	if strings.Count(authority, "@") > 1 || strings.Contains(database, "@") && strings.ContainsAny(authority, ":@") {
		return nil, malformed
	}
	config, err := pgx.ParseConfig(url)
	if err == nil {
		return config, nil
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the file %s cannot be read (%w); "+
			"check sslrootcert, sslcert, sslkey and servicefile in the URL, and their PG variables", file.Path, file.Err)
	}
	// Once the URL has been split into its parts, the driver quotes only the part that is wrong.
	if _, cause, ok := strings.Cut(err.Error(), "`: "); ok && !strings.Contains(cause, "URL") && !strings.Contains(cause, "port") {
		return nil, fmt.Errorf("a setting is wrong: %s", text.Redact(cause))
	}
	return nil, malformed
}

// sharedStore returns the PostgreSQL store and this machine's name in it. It returns nil for a pool of files.
func (a *app) sharedStore(root string) (_ task.Store, machine string, err error) {
	if a.Store == "" {
		return nil, "", nil
	}
	machine = a.Machine
	if machine == "" {
		host, err := os.Hostname()
		if err != nil {
			return nil, "", fmt.Errorf("%w; name this machine with --machine", err)
		}
		machine = host + ":" + fspath.Resolve(root)
	}
	db, err := a.openDatabase("--store", a.Store)
	if err != nil {
		return nil, "", err
	}
	store, err := pgstore.New(db, &pgstore.Options{Machine: machine})
	if err != nil {
		return nil, "", err
	}
	return store, machine, nil
}

// sharing holds the settings of a shared pool, which install saves in the root. A coding agent starts
// Longhaul without these flags, and sometimes without the environment.
type sharing struct {
	Store   string `json:"store"`
	Remote  string `json:"remote,omitempty"`
	Owner   string `json:"github_owner,omitempty"`
	Machine string `json:"machine,omitempty"`
}

func sharingFile(root string) string { return filepath.Join(root, ".longhaul", "sharing.json") }

// useSavedSharing fills in the saved settings that the command line does not give.
func (s *settings) useSavedSharing() error {
	root, err := s.root()
	if err != nil {
		return err
	}
	data, err := os.ReadFile(sharingFile(root))
	if err != nil && !exists(sharingFile(root)) {
		return nil
	}
	var saved sharing
	if err == nil {
		saved, err = sagfile.Decode[sharing](data)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w; mend or remove it", sharingFile(root), err)
	}
	if s.Remote == "" && s.GithubOwner == "" {
		s.Remote, s.GithubOwner = saved.Remote, saved.Owner
	}
	s.Store, s.Machine, s.saved = cmp.Or(s.Store, saved.Store), cmp.Or(s.Machine, saved.Machine), saved
	return nil
}

func (s settings) sharing() sharing {
	remote, _ := gitenv.AbsRemote(s.Remote) // with no working directory, it stays as given
	return sharing{s.Store, cmp.Or(remote, s.Remote), s.GithubOwner, s.Machine}
}

func (s settings) saveSharing(root string) error {
	data, _ := json.MarshalIndent(s.sharing(), "", "  ") // plain values always encode
	if err := os.MkdirAll(filepath.Dir(sharingFile(root)), pooldir.DirMode); err != nil {
		return err
	}
	return os.WriteFile(sharingFile(root), append(data, '\n'), 0o600)
}

// sharingFlags returns the flags with which another shell reaches the same store. A value that holds a
// secret is replaced by a reference to its environment variable.
func (s settings) sharingFlags() (flags string) {
	if s.Store == "" || s.sharing() == s.saved {
		return ""
	}
	for _, f := range []struct{ name, value string }{
		{"store", s.Store}, {"remote", s.sharing().Remote}, {"github-owner", s.GithubOwner}, {"machine", s.Machine},
	} {
		switch {
		case f.value != text.Redact(f.value):
			flags += fmt.Sprintf(` --%s "${LONGHAUL_%s:?}"`, f.name, strings.ToUpper(f.name))
		case f.value != "":
			flags += " " + text.ShellLine("--"+f.name, f.value)
		}
	}
	return flags
}
