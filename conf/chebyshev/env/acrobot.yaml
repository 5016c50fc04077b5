# Needs engine=sb3. The space has bounds: ±1 for the sines and cosines, and ±4π and ±9π for the speeds.
name: acrobot
gym_id: Acrobot-v1
degree: 1
