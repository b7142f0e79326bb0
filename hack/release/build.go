package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// platform is an operating system, an architecture and perhaps a variant, as in linux/arm/v7.
type platform string

var (
	imagePlatforms   = []platform{"linux/amd64", "linux/arm64", "linux/arm/v7"}
	archivePlatforms = slices.Concat(imagePlatforms, []platform{"darwin/amd64", "darwin/arm64", "windows/amd64"})
)

func choosePlatforms(list string, supported []platform) ([]platform, error) {
	var chosen []platform
	for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		if !slices.Contains(supported, platform(name)) {
			return nil, fmt.Errorf("PLATFORMS names %q: choose from %v", name, supported)
		}
		if !slices.Contains(chosen, platform(name)) {
			chosen = append(chosen, platform(name))
		}
	}
	if len(chosen) == 0 {
		return supported, nil
	}
	return chosen, nil
}

func (p platform) parts() (system, arch, variant string) {
	system, rest, _ := strings.Cut(string(p), "/")
	arch, variant, _ = strings.Cut(rest, "/")
	return system, arch, variant
}

// suffix is the platform as file names show it: linux-armv7.
func (p platform) suffix() string {
	system, arch, variant := p.parts()
	return system + "-" + arch + variant
}

// compile returns the static binary. Nothing of the machine, the directory or the time gets into it.
func (r *release) compile(ctx context.Context, p platform) ([]byte, error) {
	if binary, compiled := r.binaries[p]; compiled {
		return binary, nil
	}
	fmt.Fprintf(r.log, "compiling fairlead %s for %s\n", r.version, p)
	dir, err := os.MkdirTemp("", "fairlead-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "fairlead")
	const set = " -X github.com/fairlead-lb/fairlead/internal/version."
	ldflags := "-s -w -buildid=" + set + "stamped=" + r.version + set + "repository=" + r.repository
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags", ldflags, "-o", binary,
		"./cmd/fairlead")
	system, arch, _ := p.parts()
	build.Dir = r.source
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch,
		"GOAMD64=v1", "GOARM64=v8.0", "GOARM=7")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling for %s: %w\n%s", p, err, output)
	}
	r.binaries[p], err = os.ReadFile(binary)
	return r.binaries[p], err
}

// write makes a file of the output directory appear whole or not at all.
func (r *release) write(name string, content func(io.Writer) error) error {
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	path := filepath.Join(r.out, name)
	file, err := os.Create(path + ".part")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := content(file); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	if err := file.Close(); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	fmt.Fprintln(r.log, "wrote", path)
	return nil
}
