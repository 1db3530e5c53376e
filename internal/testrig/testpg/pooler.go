package testpg

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Pooled reports whether tests go through PgBouncer.
func Pooled() bool { return os.Getenv("PGBOUNCER") != "" }

// OtherUser is a role with no rights, for a test to create. It has [Password] too.
const OtherUser = "guest"

// behind maps the address of each pooler to that of its server.
var behind sync.Map

func (s *Server) startPooler() (err error) {
	s.pooler, err = freePort()
	if err != nil {
		return err
	}
	for name, content := range map[string]string{
		"pooler.users": fmt.Sprintf("\"tester\" %q\n%q %[1]q\n", Password, OtherUser),
		"pooler.ini": fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = plain
auth_file = pooler.users
pidfile = pooler.pid
logfile = pooler.log
pool_mode = transaction
default_pool_size = 2
max_client_conn = 500
server_idle_timeout = 1
server_login_retry = 0.1
`, s.port, s.pooler),
	} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	if err := s.run(os.Getenv("PGBOUNCER"), "--daemon", "--quiet", "pooler.ini"); err != nil {
		return err
	}
	address := fmt.Sprint("127.0.0.1:", s.pooler)
	behind.Store(address, fmt.Sprint("127.0.0.1:", s.port))
	for range 500 {
		var conn net.Conn
		conn, err = net.Dial("tcp", address)
		if err == nil {
			return conn.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

// Direct points any URL among args past its pooler, for a client that keeps state in its session.
func Direct(args []string) []string {
	args = append([]string(nil), args...)
	for pooler, server := range behind.Range {
		for i := range args {
			args[i] = strings.Replace(args[i], fmt.Sprint("@", pooler, "/"), fmt.Sprint("@", server, "/"), 1)
		}
	}
	return args
}
