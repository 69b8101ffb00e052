//go:build !linux

package main

import "log"

func main() { log.Fatal("overload: this benchmark needs Linux, to place processes on cores") }
