apiVersion: v2
name: shop
description: nginx in front of Webdis, which counts visits in Redis
version: 1.0.0
